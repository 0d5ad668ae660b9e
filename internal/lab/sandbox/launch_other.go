//go:build !linux

package sandbox

import "errors"

func (s *Sandbox) startWarden() error {
	return errors.New("throw-away clusters need Linux; run this in a Linux container or virtual machine")
}
