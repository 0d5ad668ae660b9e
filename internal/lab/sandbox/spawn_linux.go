package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func (w *warden) start(host *site, r request) (pid int, err error) {
	stdout, stderr, exit := r.files[0], r.files[1], r.files[2]
	defer closeAll(stdout, stderr)
	attributes := &syscall.ProcAttr{Dir: host.dir, Env: r.Env, Files: []uintptr{os.Stdin.Fd(), stdout.Fd(), stderr.Fd()}}
	if os.Geteuid() == 0 {
		attributes.Sys = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(w.user.UID), Gid: uint32(w.user.GID)}}
	}
	err = host.enter(func() (err error) {
		if err = w.confine(host); err == nil {
			pid, err = syscall.ForkExec(r.Args[0], r.Args, attributes)
		}
		return err
	})
	if err != nil {
		closeAll(exit)
		return 0, fmt.Errorf("starting %s as user %d, who must be able to run programs there: %w", r.Args[0], w.user.UID, err)
	}
	w.exits[pid] = exit
	return pid, nil
}

// confine sets up the calling thread as the host's programs should inherit it.
func (w *warden) confine(host *site) (err error) {
	if w.options.Isolated {
		err = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
	}
	if w.options.Stallable {
		err = errors.Join(err, host.disk.intercept())
	}
	return err
}

// enter runs work in the host's network.
func (s *site) enter(work func() error) error {
	return onSpareThread(func() error {
		if s.network != nil {
			if err := unix.Setns(int(s.network.Fd()), unix.CLONE_NEWNET); err != nil {
				return err
			}
		}
		return work()
	})
}

// onSpareThread runs work on a thread that ends with it, so that work may change the thread for good.
func onSpareThread(work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- work()
	}()
	return <-result
}

// reap buries every child that has ended, adopted ones too, and reports whether any are left.
func (w *warden) reap() bool {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			return !errors.Is(err, unix.ECHILD)
		}
		if exit := w.exits[pid]; exit != nil {
			_, _ = exit.Write([]byte{shellStatus(status)}) // The owner may be gone.
			closeAll(exit)
			delete(w.exits, pid)
		}
	}
}

func shellStatus(status unix.WaitStatus) byte {
	if status.Signaled() {
		return 128 + byte(status.Signal())
	}
	return byte(status.ExitStatus())
}

// signal reaches the warden's own descendants and nobody else.
func (w *warden) signal(signal syscall.Signal, pids []int) {
	ours := descendants()
	pids = slices.DeleteFunc(pids, func(pid int) bool { return ours[pid].PID == 0 })
	if !w.options.Isolated {
		w.memory.note(pids)
	}
	for _, pid := range pids {
		_ = unix.Kill(pid, signal) // It may have ended since.
	}
}

func (w *warden) killAll() error {
	for end := time.Now().Add(signalPatience); w.reap(); time.Sleep(signalInterval) {
		if time.Now().After(end) {
			return fmt.Errorf("some processes outlived SIGKILL by %s", signalPatience)
		}
		// Stopped first, so that none of them answers another's death by making new shared memory.
		w.signal(unix.SIGSTOP, slices.Sorted(maps.Keys(descendants())))
		w.signal(unix.SIGKILL, slices.Sorted(maps.Keys(descendants())))
	}
	return nil
}
