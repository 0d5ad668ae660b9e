package sandbox_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

// The test's executable also plays the programs that the tests need.
func TestMain(m *testing.M) {
	if address := os.Getenv("ECHO_ON"); address != "" {
		echo(address)
	}
	if os.Getenv("OWN_A_SANDBOX") != "" {
		ownSandbox()
	}
	os.Exit(m.Run())
}

func echo(address string) {
	listener := must(net.Listen("tcp", address))
	for {
		conn := must(listener.Accept())
		go func() { _, _ = io.Copy(conn, conn) }()
	}
}

func ownSandbox() {
	box := must(sandbox.Open(sandbox.Options{}))
	orphan := must(must(box.AddHost("a")).Run(context.Background(), shell("setsid sleep 600 & echo $!")))
	fmt.Println(box.Dir, strings.TrimSpace(orphan.Stdout))
	time.Sleep(10 * time.Minute)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shell(script string) sandbox.Command {
	return sandbox.Command{Args: []string{"/bin/sh", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}}
}

func open(t *testing.T, options sandbox.Options) *sandbox.Sandbox {
	t.Helper()
	box, err := sandbox.Open(options)
	check(t, err)
	t.Cleanup(func() { check(t, box.Close()) })
	return box
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("never happened:", what)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestProgramsRunUnprivilegedAndReportTheirStatus(t *testing.T) {
	for _, isolated := range []bool{false, true} {
		host := must(open(t, sandbox.Options{Isolated: isolated}).AddHost("a"))
		result := must(host.Run(t.Context(), shell("id -u; grep CapEff /proc/self/status >&2; exit 3")))
		if result.Stdout == "0\n" || result.Stderr != "CapEff:\t0000000000000000\n" || result.Status != 3 {
			t.Errorf("isolated %t: %+v", isolated, result)
		}
	}
}

func TestNothingOutlivesAKilledOwner(t *testing.T) {
	owner := exec.Command("/proc/self/exe")
	owner.Env = append(os.Environ(), "OWN_A_SANDBOX=1")
	output := must(owner.StdoutPipe())
	check(t, owner.Start())
	dir, orphan, _ := strings.Cut(strings.TrimSpace(must(bufio.NewReader(output).ReadString('\n'))), " ")
	if !exists(dir) || !exists("/proc/"+orphan) {
		t.Errorf("%s or process %s was gone too early", dir, orphan)
	}
	check(t, owner.Process.Kill())
	_ = owner.Wait()
	eventually(t, "the directory and the orphan are gone", func() bool { return !exists(dir) && !exists("/proc/"+orphan) })
}

func TestFaultsReachOneHostAndItsOrphans(t *testing.T) {
	box := open(t, sandbox.Options{})
	a, b := must(box.AddHost("a")), must(box.AddHost("ab"))
	must(a.Run(t.Context(), shell("setsid sleep 600 &")))
	must(b.Run(t.Context(), shell("setsid sleep 600 &")))
	stopped := func(h *sandbox.Host) bool { return must(h.Tasks())[0].Stopped }

	check(t, a.Freeze())
	eventually(t, "only a is frozen", func() bool { return stopped(a) && !stopped(b) })
	check(t, box.Heal())
	eventually(t, "a is thawed", func() bool { return !stopped(a) })
	check(t, a.Kill())
	if onA, onB := must(a.Tasks()), must(b.Tasks()); len(onA) != 0 || len(onB) != 1 {
		t.Errorf("after killing a, it runs %v and b runs %v", onA, onB)
	}
}

func TestAProcessOutsideTheSandboxIsNeverSignalled(t *testing.T) {
	outsider := exec.Command("sleep", "600")
	check(t, outsider.Start())
	host := must(open(t, sandbox.Options{}).AddHost("a"))
	check(t, host.Signal(syscall.SIGKILL, sandbox.Task{PID: outsider.Process.Pid}))
	check(t, outsider.Process.Signal(syscall.SIGTERM))
	if err := outsider.Wait(); !strings.Contains(fmt.Sprint(err), "terminated") {
		t.Errorf("the outsider ended with %v", err)
	}
}

func TestSandboxesNeverShareAPort(t *testing.T) {
	seen := map[int]bool{}
	for range 4 {
		box := open(t, sandbox.Options{})
		for port, err := box.Port(); err == nil; port, err = box.Port() {
			if seen[port] {
				t.Fatalf("port %d was given twice", port)
			}
			seen[port] = true
		}
	}
}

func startEcho(t *testing.T, box *sandbox.Sandbox, name string) *sandbox.Host {
	t.Helper()
	host := must(box.AddHost(name))
	program := filepath.Join(host.Dir, "echo")
	check(t, box.Install("/proc/self/exe", program))
	must(host.Start(sandbox.Command{Args: []string{program}, Env: []string{"ECHO_ON=" + name + ":7000"}}, os.Stderr, os.Stderr))
	eventually(t, name+" listens", func() bool { return reach(host, host, time.Minute) == nil })
	return host
}

func reach(from, to *sandbox.Host, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := from.Dial(ctx, "tcp", to.IP+":7000")
	if err != nil {
		return err
	}
	return conn.Close()
}

func TestCutsAreSilentAndSpareOtherLinks(t *testing.T) {
	box := open(t, sandbox.Options{Isolated: true})
	a, b, c := startEcho(t, box, "a"), startEcho(t, box, "b"), startEcho(t, box, "c")
	silent := func(from, to *sandbox.Host) {
		t.Helper()
		if err, ok := errors.AsType[net.Error](reach(from, to, 100*time.Millisecond)); !ok || !err.Timeout() {
			t.Errorf("%s to %s: got %v, want silence", from.Name, to.Name, err)
		}
	}
	check(t, a.CutFrom(b))
	silent(a, b)
	silent(b, a)
	check(t, reach(a, c, time.Minute))
	check(t, a.Unplug())
	silent(c, a)
	check(t, errors.Join(reach(b, c, time.Minute), reach(a, a, time.Minute)))
	check(t, box.Heal())
	check(t, errors.Join(reach(a, b, time.Minute), reach(c, a, time.Minute)))
}

func TestAMutedHostStillHears(t *testing.T) {
	box := open(t, sandbox.Options{Isolated: true})
	a, b := must(box.AddHost("a")), startEcho(t, box, "b")
	conn := must(a.Dial(t.Context(), "tcp", b.IP+":7000"))
	check(t, b.Mute(a))
	check(t, conn.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	must(conn.Write([]byte("x")))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("reading from the muted host: %v", err)
	}
	eventually(t, "b has an echo of one byte to send", func() bool {
		return strings.Contains(must(b.Run(t.Context(), shell("cat /proc/net/tcp"))).Stdout, " 01 00000001:00000000 ")
	})
}

func TestAnIsolatedHostHasRoutesOnlyToTheLab(t *testing.T) {
	host := must(open(t, sandbox.Options{Isolated: true}).AddHost("a"))
	routes := must(host.Run(t.Context(), shell("awk 'NR > 1 { print $2 }' /proc/net/route"))).Stdout
	if routes != "00004D7F\nFE004D7F\n" {
		t.Errorf("routes to\n%s", routes)
	}
}

func TestAStalledDiskHoldsFsyncUntilHealed(t *testing.T) {
	box := open(t, sandbox.Options{Stallable: true})
	host := must(box.AddHost("a"))
	const write = "dd if=/dev/zero of=file count=1 conv=fsync status=none"
	check(t, host.StallDisk())
	writer := must(host.Start(shell(write), os.Stderr, os.Stderr))
	eventually(t, "the write has begun", func() bool { return exists(filepath.Join(host.Dir, "file")) })
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := writer.Wait(brief); err == nil {
		t.Error("fsync returned on a stalled disk")
	}
	check(t, box.Heal())
	if status := must(writer.Wait(t.Context())); status != 0 {
		t.Errorf("the write ended with status %d", status)
	}
}

func TestAFullDiskRefusesWritesUntilFreed(t *testing.T) {
	host := must(open(t, sandbox.Options{Isolated: true}).AddHost("a"))
	check(t, host.MountDisk(host.Dir, 1<<20))
	free := must(host.FillDisk(host.Dir, 0))
	write := shell("dd if=/dev/zero of=file count=1")
	if result := must(host.Run(t.Context(), write)); !strings.Contains(result.Stderr, "No space left") {
		t.Errorf("on the full disk: %+v", result)
	}
	check(t, free())
	if result := must(host.Run(t.Context(), write)); result.Status != 0 {
		t.Errorf("on the freed disk: %+v", result)
	}
}
