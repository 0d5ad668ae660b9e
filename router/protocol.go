package router

// The types of message that a client sends.
const (
	msgBind         = 'B'
	msgClose        = 'C'
	msgCopyData     = 'd'
	msgCopyDone     = 'c'
	msgCopyFail     = 'f'
	msgDescribe     = 'D'
	msgExecute      = 'E'
	msgFlush        = 'H'
	msgFunctionCall = 'F'
	msgParse        = 'P'
	msgQuery        = 'Q'
	msgSync         = 'S'
	msgTerminate    = 'X'
)

// The types of message from a server that the router acts on.
const (
	msgAuthentication   = 'R'
	msgBackendKeyData   = 'K'
	msgBindComplete     = '2'
	msgCloseComplete    = '3'
	msgCommandComplete  = 'C'
	msgCopyBothResponse = 'W'
	msgCopyInResponse   = 'G'
	msgDataRow          = 'D'
	msgEmptyQuery       = 'I'
	msgError            = 'E'
	msgNoData           = 'n'
	msgNotice           = 'N'
	msgNotification     = 'A'
	msgParameterStatus  = 'S'
	msgParseComplete    = '1'
	msgPortalSuspended  = 's'
	msgReadyForQuery    = 'Z'
	msgRowDescription   = 'T'
)

// objectStatement marks a Describe or Close as being about a statement.
const objectStatement = 'S'

// A txStatus is what ReadyForQuery says about the transaction.
type txStatus byte

const (
	txNone   txStatus = 'I'
	txFailed txStatus = 'E'
)

var terminate = []byte{msgTerminate, 0, 0, 0, 4}

func readyForQuery(status txStatus) []byte {
	return []byte{msgReadyForQuery, 0, 0, 0, 5, byte(status)}
}

// endsBatch reports whether a request is answered with ReadyForQuery.
func endsBatch(kind byte) bool {
	return kind == msgSync || kind == msgQuery || kind == msgFunctionCall
}

// extended reports whether an error in a request makes the server skip to Sync.
func extended(kind byte) bool {
	return kind == msgParse || kind == msgBind || kind == msgDescribe || kind == msgExecute || kind == msgClose
}

// passive reports whether an idle server ignores a request.
func passive(kind byte) bool {
	return kind == msgCopyData || kind == msgCopyDone || kind == msgCopyFail || kind == msgFlush
}

// The fields of an error or notice that do not depend on the server's language.
const (
	fieldSeverity = 'V'
	fieldCode     = 'C'
	fieldRoutine  = 'R'
)

// field returns one field of an error or notice.
func field(m message, name byte) []byte {
	for rest := m.body(); len(rest) > 1; {
		value, after := cutString(rest[1:])
		if rest[0] == name {
			return value
		}
		rest = after
	}
	return nil
}
