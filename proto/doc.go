// Package pgbatonv1 is the gRPC API of a monitor. `make generate` writes it from
// the files in pgbaton/v1. It holds no logic, and no field in it may be renumbered or reused.
package pgbatonv1
