package keeper

import (
	"bytes"
	_ "embed"
	"reflect"
	"testing"

	"github.com/pgbaton/pgbaton/fsm"
)

//go:embed testdata/state-v1.json
var sampleState []byte

func TestTheFirstStateFormatStillOpens(t *testing.T) {
	s, err := decodeState(sampleState)
	check(t, err)
	if a := s.Memory.Assignment; s.Name != "n2" || a.State != fsm.Secondary || a.Upstream.Name != "n1" || s.Memory.Verified != a.Upstream.Chosen || s.Copy == "" {
		t.Fatalf("read %+v", s)
	}
	content, err := encodeState(s)
	check(t, err)
	if again, err := decodeState(content); err != nil || !reflect.DeepEqual(again, s) {
		t.Fatalf("written and read again: %+v, %v", again, err)
	}
}

func TestDamagedOrNewerStateIsRefused(t *testing.T) {
	changed := func(from, to string) []byte { return bytes.Replace(sampleState, []byte(from), []byte(to), 1) }
	for _, content := range [][]byte{nil, []byte("{}"), sampleState[:len(sampleState)/2], changed(`"secondary"`, `"primary"`)} {
		_, err := decodeState(content)
		failsWith(t, err, "damaged")
	}
	_, err := decodeState(changed(`"version": 1`, `"version": 2`))
	failsWith(t, err, "newer keeper")
}
