package wire_test

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

// fill gives every field a value of its own, so that one that is left out or swapped shows.
func fill(v reflect.Value, count *uint8) {
	*count++
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), count)
		}
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), count)
		fill(v.Index(1), count)
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprint("s", *count))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(int64(*count))
	default:
		v.SetUint(uint64(*count))
	}
}

func roundTrip[T any, M proto.Message](t *testing.T, from func(T) M, to func(M) T) {
	t.Helper()
	var zero, full T
	fill(reflect.ValueOf(&full).Elem(), new(uint8))
	for _, value := range []T{zero, full} {
		if got := to(from(value)); !reflect.DeepEqual(got, value) {
			t.Errorf("sent %+v\ngot  %+v", value, got)
		}
	}
}

func TestEveryFieldCrossesTheWire(t *testing.T) {
	roundTrip(t, wire.FromRegistration, wire.ToRegistration)
	roundTrip(t, func(r fsm.Report) *pb.Report { return wire.FromReport(1, r) }, wire.ToReport)
	roundTrip(t, wire.FromAssignment, wire.ToAssignment)
	roundTrip(t, func(x fsm.Topology) *pb.Topology { return wire.FromTopology("id", x) }, wire.ToTopology)
	roundTrip(t, wire.FromStatus, wire.ToStatus)
}

func TestAProblemInAnyEncodingAndOfAnyLengthCanBeReported(t *testing.T) {
	data, err := proto.Marshal(wire.FromReport(1, fsm.Report{Problem: "r\xe9pertoire " + strings.Repeat("é", 1<<20)}))
	if err != nil || len(data) > 4096 || !bytes.Contains(data, []byte("r?pertoire")) {
		t.Fatalf("got %d bytes, and %v", len(data), err)
	}
}

func TestValuesOutOfRangeStayOutOfRange(t *testing.T) {
	r := wire.ToRegistration(&pb.RegisterRequest{Address: &pb.Address{Host: "a", Port: 65536 + 5432}})
	if priority := wire.FromRegistration(fsm.Registration{CandidatePriority: 1<<32 + 50}).GetCandidatePriority(); r.Address.Check() == nil || priority <= fsm.MaxPriority {
		t.Fatalf("got address %s and priority %d", r.Address, priority)
	}
}

func TestACopyIsReadOnlyIfItIsWholeAndOfAKnownFormat(t *testing.T) {
	sample, err := os.ReadFile("testdata/copy-format1.json")
	if err != nil {
		t.Fatal(err)
	}
	if f, err := wire.ToCopy("shop", sample); err != nil || f.Revision != 42 || f.Reign.Primary != "a" || f.Nodes[0].Assigned != fsm.Single {
		t.Fatalf("the sample reads as %+v, %v", f, err)
	}
	for want, data := range map[string][]byte{
		"has format 2":          bytes.Replace(sample, []byte(`"format": 1`), []byte(`"format": 2`), 1),
		"damaged":               sample[:len(sample)/2],
		`of formation "others"`: bytes.Replace(sample, []byte("shop"), []byte("others"), 1),
	} {
		if _, err := wire.ToCopy("shop", data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
