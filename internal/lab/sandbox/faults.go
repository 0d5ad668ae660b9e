package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// Task is a live process of a host, whoever forked it.
type Task struct {
	PID, Parent int
	// Program is the executable's name, and Title what ps would show.
	Program, Title string
	Stopped        bool
}

// Tasks lists the host's processes.
func (h *Host) Tasks() ([]Task, error) {
	answer, err := h.call(request{Op: opList})
	return answer.Tasks, err
}

// Signal signals those of the tasks that still run in the sandbox, in order.
func (h *Host) Signal(signal syscall.Signal, tasks ...Task) error {
	r := request{Op: opSignal, Signal: signal}
	for _, task := range tasks {
		r.PIDs = append(r.PIDs, task.PID)
	}
	return h.do(r)
}

// Kill ends every process of the host. Their sockets are closed, so peers notice at once.
func (h *Host) Kill() error {
	return errors.Join(h.Freeze(), h.signalUntil(syscall.SIGKILL, func(Task) bool { return false }))
}

// Freeze stops every process of the host. Its kernel still accepts connections.
func (h *Host) Freeze() error {
	signalled := map[int]bool{}
	return h.signalUntil(syscall.SIGSTOP, func(task Task) bool {
		// A task that waits for the disk, or for its vfork child, stops only later; it runs no code meanwhile.
		defer func() { signalled[task.PID] = true }()
		return task.Stopped || signalled[task.PID]
	})
}

// Thaw lets every stopped process of the host go on.
func (h *Host) Thaw() error {
	tasks, err := h.Tasks()
	return errors.Join(err, h.Signal(syscall.SIGCONT, tasks...))
}

const (
	signalPatience = time.Minute
	signalInterval = time.Millisecond
)

// signalUntil goes round again and again, because a process may fork between the listing and the signal.
func (h *Host) signalUntil(signal syscall.Signal, done func(Task) bool) error {
	for end := time.Now().Add(signalPatience); time.Now().Before(end); time.Sleep(signalInterval) {
		tasks, err := h.Tasks()
		if tasks = slices.DeleteFunc(tasks, done); err != nil || len(tasks) == 0 {
			return err
		}
		if err := h.Signal(signal, tasks...); err != nil {
			return err
		}
	}
	return fmt.Errorf("processes on %s did not heed signal %d within %s", h.Name, signal, signalPatience)
}

// Mute silently drops the packets that the host sends to peer. Those of the other direction still arrive.
func (h *Host) Mute(peer *Host) error { return h.do(request{Op: opCut, Peer: peer.number}) }

// CutFrom silently drops all packets between the host and each of the peers.
func (h *Host) CutFrom(peers ...*Host) (err error) {
	for _, peer := range peers {
		if peer != h {
			err = errors.Join(err, h.Mute(peer), peer.Mute(h))
		}
	}
	return err
}

// Unplug cuts the host from all others, as a pulled cable would.
func (h *Host) Unplug() error { return h.CutFrom(h.box.Hosts()...) }

// StallDisk makes every fsync on the host hang. Reads, and writes to the page cache, go on.
func (h *Host) StallDisk() error { return h.do(request{Op: opStall}) }

// Hosts lists the sandbox's hosts.
func (s *Sandbox) Hosts() []*Host {
	s.naming.Lock()
	defer s.naming.Unlock()
	return slices.Clone(s.hosts)
}

// Heal mends every cut, ends every stall and thaws every process. It restarts nothing.
func (s *Sandbox) Heal() error {
	_, err := s.call(request{Op: opHeal})
	return err
}

// MountDisk puts an empty file system of the given size on dir.
func (h *Host) MountDisk(dir string, bytes int64) error {
	return h.do(request{Op: opSmallDisk, Path: dir, Bytes: bytes})
}

// FillDisk takes all but leave bytes of a disk from MountDisk, and returns what gives them back.
func (h *Host) FillDisk(dir string, leave int64) (free func() error, err error) {
	var disk, parent syscall.Statfs_t
	dir = h.box.Inside(dir)
	if err := errors.Join(syscall.Statfs(dir, &disk), syscall.Statfs(filepath.Dir(dir), &parent)); err != nil {
		return nil, err
	}
	if disk.Blocks == parent.Blocks {
		return nil, fmt.Errorf("%s is not a disk of the lab's own, so it is not filled", dir)
	}
	ballast := filepath.Join(dir, "ballast")
	room := int64(disk.Bavail * uint64(disk.Bsize))
	if err := os.WriteFile(ballast, make([]byte, max(room-leave, 0)), 0o600); !errors.Is(err, syscall.ENOSPC) && err != nil {
		return nil, err
	}
	return func() error { return os.Remove(ballast) }, nil
}
