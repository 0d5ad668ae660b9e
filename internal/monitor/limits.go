package monitor

import (
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// DefaultFenceTimeout bounds one run of the fence command.
const DefaultFenceTimeout = 30 * time.Second

const (
	maxFormations        = 4096
	maxStreams           = 20_000           // of all kinds, on one monitor
	maxConnectionStreams = 64               // calls at once on one connection
	maxKeeperStreams     = 4 * fsm.MaxNodes // in one formation; some may be dead, or not registered yet
	maxRouterStreams     = 512              // in one formation; their hosts must fit in its pg_hba.conf
	maxKeyBytes          = 63
	maxActorBytes        = 128
	maxFenceOutputBytes  = 4096
	eventsPerMessage     = 256
	backupChunkBytes     = 64 << 10
	bufferBytes          = 4 << 10 // per connection and direction; a heartbeat is far smaller
)

const (
	helloTimeout  = 5 * time.Second // for a new connection or stream to say who it is
	peerCheck     = 5 * time.Second // a quiet connection is pinged after this long, and closed after as long again
	resignTimeout = time.Second     // for handing over the leadership at shutdown
	retryPause    = time.Second     // after a decision or a fence command has failed

	renewInterval = 200 * time.Millisecond // between renewals of the keepers' leases
	pulseInterval = time.Second            // between signs of life on a stream

	routerSilence = time.Second // a router that is quiet for this long is not waited for
	admissionWait = time.Second // for the primary to let a new router's host in, before the router is told of it
)
