package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// prepareMounts gives the sandbox its own shared memory, and a name service that asks nobody outside it.
func (w *warden) prepareMounts() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	return errors.Join(
		w.privateSharedMemory(),
		w.shadow("hosts", "127.0.0.1 localhost\n"),
		w.shadow("resolv.conf", "nameserver 127.0.0.1\n"),
		w.shadow("nsswitch.conf", "passwd: files sss systemd\ngroup: files sss systemd\nhosts: files\n"))
}

func (w *warden) privateSharedMemory() error {
	const shm = "/dev/shm"
	if inside, err := filepath.Rel(shm, w.dir); err == nil && filepath.IsLocal(inside) {
		return fmt.Errorf("an isolated lab hides %s, so TMPDIR must be elsewhere", shm)
	}
	return unix.Mount("tmpfs", shm, "tmpfs", 0, "mode=1777")
}

// shadow lays a file of the sandbox over one of /etc.
func (w *warden) shadow(name, content string) error {
	ours := filepath.Join(w.dir, name)
	if err := errors.Join(os.WriteFile(ours, []byte(content), 0o644), w.user.own(ours)); err != nil {
		return err
	}
	if err := unix.Mount(ours, filepath.Join("/etc", name), "", unix.MS_BIND, ""); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (w *warden) mountDisk(dir string, bytes int64) error {
	if !w.options.Isolated {
		return errNotIsolated
	}
	w.disks = append(w.disks, dir)
	return unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d,mode=0700,uid=%d,gid=%d", bytes, w.user.UID, w.user.GID))
}

func (w *warden) removeFiles() error {
	for _, dir := range slices.Backward(w.disks) {
		_ = unix.Unmount(dir, unix.MNT_DETACH) // If it stays, the removal says so.
	}
	return os.RemoveAll(w.dir)
}
