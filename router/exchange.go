package router

import "slices"

// A request is a message to which the server owes a reply.
type request struct {
	kind      byte
	effect    effect
	statement *statement // the one that a Parse makes or a Close drops
	injected  bool       // sent by the router, so its success is not passed on
}

// An exchange follows the conversation with a server, request by request, to
// know when nothing is in flight and what is at stake while something is.
type exchange struct {
	statements *statements

	queue []request // unanswered from index first on
	first int

	status     txStatus // as of the last ReadyForQuery
	unsynced   bool     // requests have been answered since then
	effects    effect   // of those requests
	failed     bool     // one of them with an error
	skipping   bool     // after which the server ignores everything up to a Sync
	copying    bool     // the server reads COPY data, and ignores Sync
	streaming  bool     // it is a replication stream
	heard      bool     // the server has sent anything since the last ReadyForQuery
	unread     bool     // it ended without having begun what is in flight
	distrusted bool     // a success may hide a cancelled wait for a standby
}

func (x *exchange) pending() []request { return x.queue[x.first:] }
func (x *exchange) awaitsReply() bool  { return x.first < len(x.queue) }
func (x *exchange) inFlight() bool     { return x.awaitsReply() || x.unsynced }
func (x *exchange) idle() bool         { return !x.inFlight() && x.status == txNone }

// betweenBatches reports whether the next request may start a new transaction,
// depending on replies that are still to come.
func (x *exchange) betweenBatches() bool {
	return x.awaitsReply() && !x.copying && endsBatch(x.queue[len(x.queue)-1].kind)
}

// sent records a request on its way to the server.
func (x *exchange) sent(r request) {
	switch {
	case r.kind == msgCopyData || r.kind == msgFlush:
	case r.kind == msgCopyDone || r.kind == msgCopyFail:
		if !x.copying && x.awaitsReply() {
			x.push(r) // It is ahead of the CopyInResponse that it belongs to.
		}
		x.copying = false
	case x.copying && r.kind == msgSync:
	case x.skipping && r.kind != msgSync:
		x.statements.abandon(r)
	default:
		x.skipping = false
		x.push(r)
	}
}

func (x *exchange) push(r request) {
	if x.first > len(x.queue)/2 {
		x.queue, x.first = slices.Delete(x.queue, 0, x.first), 0
	}
	x.queue = append(x.queue, r)
}

func (x *exchange) pop() request {
	r := x.queue[x.first]
	x.queue[x.first] = request{}
	x.first++
	x.unsynced, x.effects = true, x.effects|r.effect
	for x.awaitsReply() && passive(x.queue[x.first].kind) {
		x.first++
	}
	return r
}

func (x *exchange) headIs(class func(kind byte) bool) bool {
	return x.awaitsReply() && class(x.queue[x.first].kind)
}

// received records a reply, and reports whether it is meant for the client.
func (x *exchange) received(m message) bool {
	x.heard = true
	switch m.kind {
	case msgParseComplete, msgBindComplete, msgCloseComplete, msgRowDescription, msgNoData,
		msgCommandComplete, msgEmptyQuery, msgPortalSuspended:
		if x.headIs(extended) {
			r := x.pop()
			x.statements.confirm(r)
			return !r.injected
		}
	case msgError:
		x.receivedError()
	case msgCopyInResponse:
		x.beginCopy()
	case msgCopyBothResponse:
		x.streaming = true
	case msgReadyForQuery:
		if x.headIs(endsBatch) {
			x.pop()
		}
		if body := m.body(); len(body) > 0 {
			x.ready(txStatus(body[0]))
		}
	}
	return true
}

func (x *exchange) receivedError() {
	x.failed, x.copying, x.distrusted = true, false, false
	if !x.headIs(extended) {
		return
	}
	for x.awaitsReply() && x.queue[x.first].kind != msgSync {
		x.statements.abandon(x.pop())
	}
	x.skipping = !x.awaitsReply()
}

// beginCopy forgets each Sync that the server will read as part of the COPY.
func (x *exchange) beginCopy() {
	for i := x.first + 1; i < len(x.queue) && !extended(x.queue[i].kind) && x.queue[i].kind != msgQuery; {
		ended := passive(x.queue[i].kind)
		x.queue = slices.Delete(x.queue, i, i+1)
		if ended {
			return
		}
	}
	x.copying = true
}

func (x *exchange) ready(status txStatus) {
	*x = exchange{statements: x.statements, queue: x.queue, first: x.first, status: status}
}

// reset forgets what was in flight on a link that is gone.
func (x *exchange) reset(status txStatus) {
	for x.awaitsReply() {
		x.statements.abandon(x.pop())
	}
	x.ready(status)
}

// atStake returns the effects of everything since the last ReadyForQuery.
func (x *exchange) atStake() effect {
	all := x.effects
	for _, r := range x.pending() {
		all |= r.effect
	}
	return all
}

// mayCommit reports whether anything in flight could have made work permanent.
func (x *exchange) mayCommit() bool {
	e := x.atStake()
	return !x.unread && (e.has(commits) || e.has(works) && (x.status == txNone || e.has(rollsBack)))
}

// batches counts the ReadyForQuery messages that the client waits for.
func (x *exchange) batches() (n int) {
	for _, r := range x.pending() {
		if endsBatch(r.kind) {
			n++
		}
	}
	return n
}
