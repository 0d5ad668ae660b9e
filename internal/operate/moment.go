package operate

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/client"
)

// The ways to write a time. Each takes fractions of a second, and "Z07" is how psql writes a zone.
var timeLayouts = []string{
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07", "2006-01-02 15:04:05 Z0700", "2006-01-02 15:04:05Z0700",
	time.DateTime, "2006-01-02 15:04", time.DateOnly,
}

// ParseMoment reads a revision, a time or an age such as "5m ago". A time
// without a zone is in that of now, and one without a date is today.
func ParseMoment(text string, now time.Time) (client.At, error) {
	plain := strings.ToUpper(strings.TrimSpace(text))
	if revision, err := strconv.ParseUint(plain, 10, 64); err == nil && revision > 0 {
		return client.At{Revision: fsm.Revision(revision)}, nil
	}
	if age, err := cli.ParseDuration(strings.TrimSuffix(plain, "AGO")); err == nil && age != 0 {
		return client.At{Time: now.Add(-age.Abs())}, nil
	}
	plain = strings.NewReplacer(" UTC", "Z", "T", " ").Replace(plain)
	for _, layout := range timeLayouts {
		for _, date := range []string{"", now.Format("2006-01-02 ")} {
			if at, err := time.ParseInLocation(layout, date+plain, now.Location()); err == nil && !at.IsZero() {
				return client.At{Time: at}, nil
			}
		}
	}
	return client.At{}, fmt.Errorf(`%.80q is neither a revision (1 or more, from ctl show events) nor a time such as "2026-01-31 14:05:00", 14:05 or "5m ago"`, text)
}
