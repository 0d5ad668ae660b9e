// Package test holds the end-to-end tests: the three programs, as built from
// this tree, on real PostgreSQL. They see only what an operator or a client
// would, and must assert nothing about how long anything takes.
//
// A test owns one cluster. Its scenarios run in turn, each on a healed cluster.
package test
