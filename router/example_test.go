package router_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgbaton/pgbaton/router"
)

// A router needs no monitor: here it is given one fixed primary.
func Example() {
	primary := router.Node{Name: "node1", Addr: postgres.Addr()} // such as "10.0.0.1:5432"

	r := router.New(router.Config{HoldTimeout: 30 * time.Second})
	r.SetTopology(router.Topology{Epoch: 1, Primary: primary})

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- r.Serve(ctx, listener) }()

	conn, err := pgx.Connect(ctx, "postgres://postgres@"+listener.Addr().String()+"/postgres")
	if err != nil {
		log.Fatal(err)
	}
	var answer int
	if err := conn.QueryRow(ctx, "select 6 * 7").Scan(&answer); err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer, "for", r.Stats().Sessions, "session")

	stop()
	if err := <-served; err != nil {
		log.Fatal(err)
	}
	// Output: 42 for 1 session
}
