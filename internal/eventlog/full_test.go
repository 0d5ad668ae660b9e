package eventlog

import (
	"syscall"
	"testing"
)

// limitFiles has writes past a size fail, as on a full disk. It affects the whole process, so no test here is parallel.
func limitFiles(t *testing.T, size uint64) (lift func()) {
	t.Helper()
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: before.Max}))
	lift = func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
	t.Cleanup(lift)
	return lift
}

func TestAFullDiskStopsTheMemberAndLosesNothing(t *testing.T) {
	config := Config{Dir: t.TempDir()}
	m := openLeader(t, config)
	m.grow(t, "one", 3)

	lift := limitFiles(t, 8192)
	errAppend := m.Append(t.Context(), next(t, "one", m.History("one")))
	m.stop()
	_, errOpen := tryOpen(t, config)
	lift()

	if errAppend == nil || m.Revision() != 4 {
		t.Fatalf("an append that was not stored gave %v, and revision %d", errAppend, m.Revision())
	}
	wantError(t, m.Err(), "cannot write to "+config.Dir, "free some space")
	wantError(t, errOpen, "cannot write to "+config.Dir)
	if got := openLeader(t, config).Revision(); got != 4 {
		t.Fatalf("came back at revision %d, want 4", got)
	}
}
