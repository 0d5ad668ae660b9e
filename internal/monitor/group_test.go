package monitor_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/monitor"
)

func without(group []*running, gone *running) []*running {
	return slices.DeleteFunc(slices.Clone(group), func(r *running) bool { return r == gone })
}

func TestTheLeaderAndThePrimaryCanBeLostTogether(t *testing.T) {
	t.Parallel()
	group, c := startGroup(t, monitor.Config{})
	leader := awaitVoters(t, c, group...)
	keepers := startFormation(t, leader.address, "default", "a", "b", "c") // They are told of no other.
	leader.stop()
	lose(keepers[0], keepers[1:]...)
	await(t, c, "default", ledByOtherThan("a"))
	keepers[1].awaitRenewal(t)
}

func TestWithoutAMajorityNothingIsRenewedOrDecided(t *testing.T) {
	t.Parallel()
	group, c := startGroup(t, monitor.Config{})
	primary := startFormation(t, group[0].address, "default", "a")[0]
	leader := awaitVoters(t, c, group...)
	followers := without(group, leader)
	followers[0].stop()
	followers[1].stop()
	alone := time.Now()

	hasty, err := client.New(client.Config{Monitors: []string{leader.address}, Insecure: true})
	must(t, err)
	_, err = hasty.Set(t.Context(), "default", fsm.Setting{Key: "stall-after", Value: "7s"})
	if wantError(t, err, "no leader", followers[0].address+" (connection refused)"); !errors.Is(err, client.ErrUnreachable) {
		t.Errorf("%v is not ErrUnreachable", err)
	}
	statuses, err := hasty.Status(t.Context(), "default", client.At{})
	if err != nil || statuses[0].Primary != "a" || statuses[0].Settled || !strings.Contains(strings.Join(statuses[0].Diagnosis, ""), "no leader") {
		t.Errorf("got %+v, %v", statuses, err)
	}
	if renewed := primary.orders().Renewal.At; renewed.After(alone) {
		t.Errorf("a report made %s after the majority was lost was renewed", renewed.Sub(alone))
	}
	start(t, followers[0].config)
	primary.awaitRenewal(t)
}

func TestFollowedEventsOutlastARestartWithoutAMajority(t *testing.T) {
	t.Parallel()
	group, c := startGroup(t, monitor.Config{})
	startFormation(t, group[0].address, "default", "a")
	for _, m := range group {
		m.stop()
	}
	start(t, group[0].config) // It cannot apply its log, so it knows no formation.
	hasty, err := client.New(client.Config{Monitors: c.Monitors(), Insecure: true})
	must(t, err)
	ended := make(chan error, 1)
	background(t, func(ctx context.Context) {
		ended <- hasty.Events(ctx, client.EventQuery{Formation: "default", Follow: true}, func(client.Event) bool { return true })
	})
	for range 2 { // As long as it takes the other call to be turned away.
		_, err = hasty.Status(t.Context(), "default", client.At{})
		wantError(t, err, "no leader")
	}
	start(t, group[1].config)
	eventually(t, "an event", func() bool { return len(ended) > 0 })
	must(t, <-ended)
}

func TestAMemberIsReplacedMovedAndDropped(t *testing.T) {
	t.Parallel()
	group, c := startGroup(t, monitor.Config{})
	primary := startFormation(t, group[0].address, "default", "a")[0]

	group[0].stop()
	group[0] = start(t, monitor.Config{Listen: group[0].address, Join: []string{group[1].address}})
	// The others list its predecessor under the same address, so only the newcomer can tell that it is in.
	eventually(t, "the replacement to learn its group", func() bool {
		members, err := dial(t, group[0].address).Members(t.Context())
		return err == nil && len(members) == len(group)
	})
	awaitVoters(t, c, group...)

	group[1].stop()
	group[1] = start(t, monitor.Config{DataDir: group[1].config.DataDir})
	leader := awaitVoters(t, c, group...)

	must(t, c.DropMember(t.Context(), leader.address))
	wantError(t, leader.failure(t), "was dropped")
	awaitVoters(t, c, without(group, leader)...)
	wantError(t, start(t, leader.config).failure(t), "was dropped")
	primary.awaitRenewal(t)
}

func TestAMonitorWithALogOfItsOwnCannotJoin(t *testing.T) {
	t.Parallel()
	ours, theirs := start(t, monitor.Config{}), start(t, monitor.Config{})
	theirs.stop()
	theirs.config.Join = []string{ours.address}
	wantError(t, start(t, theirs.config).failure(t), "another group", "empty --data-dir")
	awaitVoters(t, dial(t, ours.address), ours)
}

func TestTheAddressOfALiveMemberCannotBeTaken(t *testing.T) {
	t.Parallel()
	group, c := startGroup(t, monitor.Config{})
	usurper := start(t, monitor.Config{Advertise: group[2].address, Join: []string{group[0].address}})
	wantError(t, usurper.failure(t), "already running at "+group[2].address)
	awaitVoters(t, c, group...)
}

func TestASilentMonitorAndStrayBytesDelayNobody(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0") // It never accepts, and so never answers.
	must(t, err)
	defer silent.Close()
	m := start(t, monitor.Config{})
	for _, stray := range []string{"", "GET / HTTP/1.1\r\n\r\n", "\xb7", "\xb7\x00not a member's ID"} {
		conn, err := net.Dial("tcp", m.address)
		must(t, err)
		defer conn.Close()
		_, err = conn.Write([]byte(stray))
		must(t, err)
	}
	c, err := client.New(client.Config{Monitors: []string{silent.Addr().String(), m.address}, Insecure: true}) // It would give up with the silent one.
	must(t, err)
	must(t, c.Register(t.Context(), newKeeper("default", "a").registration))
}
