// Package unprivileged runs a package's tests as a user other than root, which
// PostgreSQL refuses to be. Only tests may import it.
package unprivileged

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

const nobody = 65534

// Main is a TestMain. Run as root, it runs the test binary again as nobody.
func Main(m *testing.M) {
	if os.Geteuid() != 0 {
		os.Exit(m.Run())
	}
	if err := rerun(); err != nil {
		fmt.Fprintln(os.Stderr, "running the tests as nobody:", err)
		os.Exit(1)
	}
}

// rerun hands over the binary and go test's own files by descriptor, since they lie in a directory of root's.
func rerun() error {
	cmd := exec.CommandContext(context.Background(), "/proc/self/exe")
	cmd.Dir, cmd.Stdout, cmd.Stderr = os.TempDir(), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	for _, arg := range os.Args[1:] {
		switch flag, path, _ := strings.Cut(arg, "="); flag {
		case "-test.testlogfile", "-test.coverprofile", "-test.gocoverdir":
			file, err := lend(path)
			if err != nil {
				return err
			}
			arg = fmt.Sprintf("%s=/proc/self/fd/%d", flag, 3+len(cmd.ExtraFiles))
			cmd.ExtraFiles = append(cmd.ExtraFiles, file)
		}
		cmd.Args = append(cmd.Args, arg)
	}
	return cmd.Run()
}

func lend(path string) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		file, err = os.Create(path)
	}
	if err != nil {
		return nil, err
	}
	return file, file.Chown(nobody, nobody)
}
