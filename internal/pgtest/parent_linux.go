package pgtest

import "syscall"

// endWithParent stops a server whose test has panicked or timed out.
func endWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGQUIT }
