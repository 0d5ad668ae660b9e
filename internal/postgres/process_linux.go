package postgres

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func diesWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

// serverProcesses lists the live processes of the server in pgdata, from /proc
// alone. Each child has a session of its own and may have lost its parent, so
// they are known by their program and working directory. The commands that they
// run, such as archive_command, are known by their session.
func serverProcesses(pgdata string) []int {
	var servers, others []int
	for _, pid := range allProcesses() {
		if procLink(pid, "cwd") != pgdata {
			continue
		}
		if filepath.Base(procLink(pid, "exe")) == "postgres" {
			servers = append(servers, pid)
		} else {
			others = append(others, pid)
		}
	}
	return append(servers, slices.DeleteFunc(others, func(pid int) bool {
		session, _ := unix.Getsid(pid)
		return !slices.Contains(servers, session)
	})...)
}

func allProcesses() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid > 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// procLink is empty for a process that has exited or belongs to another user.
func procLink(pid int, name string) string {
	target, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/" + name)
	return strings.TrimSuffix(target, " (deleted)")
}

// awaitExit waits for a process that is not our child.
func awaitExit(ctx context.Context, process *os.Process) {
	fd, err := unix.PidfdOpen(process.Pid, unix.PIDFD_NONBLOCK)
	if err != nil { // gone already, or a kernel older than 5.10
		_ = await(ctx, func() (bool, error) { return procLink(process.Pid, "exe") == "", nil })
		return
	}
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool { // fails only when ctx has closed the file
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return ready > 0
		})
	}
}
