package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
)

// account is the user that the sandbox's programs run as.
type account struct{ UID, GID int }

// unprivileged is the caller, unless that is root, which PostgreSQL refuses.
func unprivileged() (account, error) {
	if os.Geteuid() != 0 {
		return account{os.Geteuid(), os.Getegid()}, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return account{}, fmt.Errorf("PostgreSQL does not run as root: %w; run this as a plain user", err)
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	return account{uid, gid}, errors.Join(uidErr, gidErr)
}

func (a account) own(path string) error { return os.Chown(path, a.UID, a.GID) }
