package operate_test

import (
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/internal/operate"
)

func TestMomentsAreReadAsPeopleWriteThem(t *testing.T) {
	zone := time.FixedZone("east", 2*60*60)
	now, want := time.Date(2026, 1, 31, 14, 10, 0, 0, zone), time.Date(2026, 1, 31, 14, 5, 0, 0, zone)
	for _, text := range []string{
		"2026-01-31T12:05:00Z", "2026-01-31t14:05:00.000+02:00", "2026-01-31 13:05:00+01", "2026-01-31 12:05:00 UTC", "2026-01-31 07:05:00 -0500",
		"2026-01-31 14:05:00.000", "2026-01-31 14:05", " 14:05 ", "14:05:00", "5m ago", "-5m", "300 seconds ago",
	} {
		if at, err := operate.ParseMoment(text, now); err != nil || !at.Time.Equal(want) || at.Revision != 0 {
			t.Errorf("%q: got %v, %v; want %v", text, at, err, want)
		}
	}
	if at, err := operate.ParseMoment("42", now); err != nil || at.Revision != 42 {
		t.Errorf("42: got %v, %v", at, err)
	}
}

func TestUnclearMomentsAreRefused(t *testing.T) {
	for _, text := range []string{"", "0", "-3", "01/02/2026", "25:00", "0001-01-01T00:00:00Z", "99999999999999999999"} {
		if at, err := operate.ParseMoment(text, time.Now()); err == nil {
			t.Errorf("%q was read as %v", text, at)
		}
	}
}
