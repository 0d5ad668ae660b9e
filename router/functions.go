package router

import "strings"

var sessionLockFunctions = wordSet(`pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock
	pg_try_advisory_lock_shared pg_advisory_unlock pg_advisory_unlock_shared pg_advisory_unlock_all`)

// harmless lists the keywords, types and built-in functions that can stand
// before a parenthesis and leave nothing behind in the session. A word that is
// missing costs an occasional audit, never correctness.
var harmless = wordSet(`
	all and any array as between by case cast check conflict cube distinct else except exists explain filter from
	group grouping having ilike in include intersect is join key lateral like limit materialized not offset on only
	operator or over returning rollup row select set sets some stdin stdout then to union unique using vacuum
	analyze values when where with insert

	bit char character date decimal float interval numeric text time timestamp timestamptz varbit varchar varying

	array_agg avg bit_and bit_or bool_and bool_or count cume_dist dense_rank every first_value json_agg
	json_object_agg jsonb_agg jsonb_object_agg lag last_value lead max min mode nth_value ntile percent_rank
	percentile_cont percentile_disc rank row_number stddev string_agg sum variance

	coalesce greatest least nullif abs ceil ceiling div exp floor ln log mod pow power random round sign sqrt trunc

	ascii btrim char_length chr concat concat_ws convert_from convert_to decode encode format gen_random_uuid
	hashtext initcap left length lower lpad ltrim md5 octet_length overlay position quote_ident quote_literal
	regexp_match regexp_matches regexp_replace regexp_split_to_array repeat replace reverse right rpad rtrim sha256
	split_part starts_with strpos substr substring translate trim upper uuidv4 uuidv7

	age clock_timestamp current_timestamp date_bin date_part date_trunc extract make_date make_interval now
	statement_timestamp timezone to_char to_date to_number to_timestamp transaction_timestamp

	array_append array_cat array_length array_position array_remove array_to_string array_upper cardinality
	daterange generate_series int4range int8range string_to_array tsrange tstzrange unnest

	json_array_elements json_build_array json_build_object jsonb_array_elements jsonb_array_elements_text
	jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text jsonb_extract_path
	jsonb_extract_path_text jsonb_path_query jsonb_set jsonb_to_recordset jsonb_typeof row_to_json to_json to_jsonb
	plainto_tsquery to_tsquery to_tsvector ts_rank websearch_to_tsquery

	current_database current_schema current_schemas current_setting currval format_type inet_server_addr
	inet_server_port lastval nextval pg_advisory_xact_lock pg_advisory_xact_lock_shared pg_backend_pid
	pg_current_wal_lsn pg_current_xact_id pg_get_expr pg_is_in_recovery pg_notify pg_sleep pg_table_is_visible
	pg_try_advisory_xact_lock pg_typeof setval to_regclass txid_current version`)

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
