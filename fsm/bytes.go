package fsm

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Bytes is an amount of WAL.
type Bytes uint64

// Units are powers of 1024, as in PostgreSQL's settings.
var byteUnits = []struct {
	name string
	size Bytes
}{{"TB", 1 << 40}, {"GB", 1 << 30}, {"MB", 1 << 20}, {"kB", 1 << 10}, {"B", 1}}

func parseBytes(text string) (Bytes, bool) {
	number, size := strings.Replace(strings.ToLower(text), "ib", "b", 1), Bytes(1)
	for _, unit := range byteUnits {
		if rest, found := strings.CutSuffix(number, strings.ToLower(unit.name)); found {
			number, size = rest, unit.size
			break
		}
	}
	value, err := strconv.ParseFloat(number, 64)
	total := value * float64(size)
	if err != nil || !(total >= 0 && total < math.MaxInt64) {
		return 0, false
	}
	return Bytes(total), true
}

// String rounds to one decimal place, for people to read.
func (b Bytes) String() string {
	for _, unit := range byteUnits {
		if b >= unit.size {
			return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(b)/float64(unit.size)), ".0") + " " + unit.name
		}
	}
	return "0 B"
}

// exact spells b so that parseBytes gives it back.
func (b Bytes) exact() string {
	for _, unit := range byteUnits {
		if b >= unit.size && b%unit.size == 0 {
			return fmt.Sprintf("%d%s", b/unit.size, unit.name)
		}
	}
	return "0"
}
