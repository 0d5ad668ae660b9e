package router_test

import (
	"bytes"
	"runtime"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgbaton/pgbaton/router"
)

// roundTrip returns a function that sends one batch and reads its replies,
// and that allocates nothing itself.
func roundTrip(w *wire, batch messages) func() {
	var request []byte
	for _, m := range batch {
		request, _ = m.Encode(request)
	}
	buffer, ready := make([]byte, 64<<10), []byte("Z\x00\x00\x00\x05I")
	return func() {
		_, err := w.conn.Write(request)
		for end := 0; err == nil && !bytes.HasSuffix(buffer[:end], ready); {
			end = copy(buffer, buffer[max(end-len(ready), 0):end])
			var n int
			n, err = w.conn.Read(buffer[end:])
			end += n
		}
		if err != nil {
			w.t.Fatal(err)
		}
	}
}

var workloads = map[string]messages{
	"simple":   {simple("select count(*) from generate_series(1, 10)")},
	"unnamed":  batch("select generate_series(1, 10)"),
	"prepared": {&pgproto3.Bind{PreparedStatement: "one"}, &pgproto3.Execute{}, &pgproto3.Sync{}},
}

func preparedWire(t testing.TB, addr string) *wire {
	w := logInWire(t, addr)
	converse(w, []turn{{send: messages{&pgproto3.Parse{Name: "one", Query: "select 1"}, &pgproto3.Sync{}}}})
	return w
}

func TestRelayingAllocatesNothing(t *testing.T) {
	w := preparedWire(t, newRig(t, router.Config{}, postgres).addr)
	for name, batch := range workloads {
		equal(t, "allocations for "+name, testing.AllocsPerRun(200, roundTrip(w, batch)), 0)
	}
}

func TestLargeMessagesAreNotBuffered(t *testing.T) {
	const size = 32 << 20
	w := logInWire(t, newRig(t, router.Config{}, postgres).addr)
	echo := roundTrip(w, messages{&pgproto3.Parse{Query: "select $1::text"},
		&pgproto3.Bind{Parameters: [][]byte{[]byte(strings.Repeat("x", size))}}, &pgproto3.Execute{}, &pgproto3.Sync{}})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	echo()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/8 {
		t.Errorf("%d bytes allocated to relay %d each way", allocated, size)
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	for path, addr := range map[string]string{"direct": postgres.Addr(), "router": newRig(b, router.Config{}, postgres).addr} {
		for name, batch := range workloads {
			b.Run(name+"/"+path, func(b *testing.B) {
				b.ReportAllocs()
				for run := roundTrip(preparedWire(b, addr), batch); b.Loop(); {
					run()
				}
			})
		}
	}
}
