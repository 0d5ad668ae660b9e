package router

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	setSQL = `select pg_catalog.set_config($1, $2, false)`
	// setIfChangedSQL is for what an audit reads whether or not the client set it.
	setIfChangedSQL = setSQL + ` where pg_catalog.current_setting($1) <> $2`
	// failSQL cannot be parsed, and says why in the server's log.
	failSQL = `"pgbaton: the client's transaction was lost with its previous server"`
)

// The stages of a restoration. Text is in the client's encoding; settings may
// need the rights of the login role; statements are prepared under the role
// that will use them; and a short timeout must not interrupt any of that.
const (
	stageEncoding = iota
	stageSettings
	stageUser
	stageRole
	stageStatements
	stageTimeout
	stageUnnamed
	stageTransaction
)

// A chore is one batch of a restoration.
type chore struct {
	stage    int
	what     string
	messages []byte
	optional *statement // is marked as missing if the batch fails
	mustFail bool
}

// restore sets a fresh link up like the session's last one. With inTransaction
// it leaves a failed transaction open, for the client to roll back.
func (st *state) restore(l *link, inTransaction bool) error {
	chores := st.chores(inTransaction)
	if len(chores) == 0 {
		return nil
	}
	var messages []byte
	for _, c := range chores {
		messages = encode(append(messages, c.messages...), &pgproto3.Sync{})
	}
	// Replies are read meanwhile, or both sides could block on full buffers.
	// A failed write shows as a failed read.
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { _ = l.out.send(messages) })
	for _, c := range chores {
		if err := c.await(l); err != nil {
			l.close()
			return err
		}
	}
	return nil
}

func (st *state) chores(inTransaction bool) []chore {
	var chores []chore
	for _, s := range st.settings {
		chores = append(chores, settingChore(s))
	}
	for _, prepared := range st.statements.named {
		chores = append(chores, statementChore(prepared))
	}
	if unnamed := &st.statements.unnamed; len(unnamed.parse) > 0 {
		chores = append(chores, chore{stage: stageUnnamed, messages: unnamed.parse, optional: unnamed})
	}
	if inTransaction {
		chores = append(chores, chore{stage: stageTransaction, messages: runOwn(runOwn(nil, "begin"), failSQL), mustFail: true})
	}
	slices.SortStableFunc(chores, func(a, b chore) int { return cmp.Compare(a.stage, b.stage) })
	return chores
}

func settingChore(s setting) chore {
	stage, sql := stageSettings, setSQL
	switch s.name {
	case "client_encoding":
		stage = stageEncoding
	case "session_authorization":
		stage, sql = stageUser, setIfChangedSQL
	case "role":
		stage, sql = stageRole, setIfChangedSQL
	case "statement_timeout":
		stage, sql = stageTimeout, setIfChangedSQL
	}
	return chore{stage: stage, what: "setting " + s.name, messages: runOwn(nil, sql, s.name, s.value)}
}

func statementChore(st *statement) chore {
	if st.prepare != "" {
		return chore{stage: stageStatements, what: fmt.Sprintf("prepared statement %q", st.name), messages: runOwn(nil, st.prepare)}
	}
	return chore{stage: stageStatements, messages: st.parse, optional: st}
}

func (c chore) await(l *link) error {
	refusal, err := l.awaitReady(func(message) {})
	switch {
	case err != nil:
		return err
	case c.optional != nil:
		c.optional.missing = refusal != nil
	case refusal != nil && !c.mustFail:
		return fmt.Errorf("restore %s: %w", c.what, refusal)
	}
	return nil
}

// awaitReady reads the replies to one batch, and returns its error if it had one.
func (l *link) awaitReady(row func(message)) (refusal *failure, err error) {
	for {
		m, err := l.in.next(bufferSize)
		if err != nil {
			return nil, err
		}
		switch m.kind {
		case msgError:
			refusal = decodeFailure(m)
		case msgDataRow:
			row(m)
		case msgParameterStatus:
			l.reported.record(m)
		}
		if err := l.in.skip(m); err != nil || m.kind == msgReadyForQuery {
			return refusal, err
		}
	}
}
