package postgres

import (
	"context"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// macOS cannot tie a child's life to its parent's.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// serverProcesses lists the postmaster and its children. Without /proc, children that have lost it are not found.
func serverProcesses(pgdata string) (pids []int) {
	postmaster := readLockFile(filepath.Join(pgdata, pidFile)).pid
	if postmaster <= 1 {
		return nil
	}
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
	for _, process := range all {
		related := int(process.Proc.P_pid) == postmaster || int(process.Eproc.Ppid) == postmaster
		if related && unix.ByteSliceToString(process.Proc.P_comm[:]) == "postgres" {
			pids = append(pids, int(process.Proc.P_pid))
		}
	}
	return pids
}

// awaitExit waits for a process that is not our child.
func awaitExit(ctx context.Context, process *os.Process) {
	_ = await(ctx, func() (bool, error) { return process.Signal(syscall.Signal(0)) != nil, nil })
}
