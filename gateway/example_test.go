package gateway_test

import (
	"context"
	"log"
	"net/http"
	"time"

	"example.com/tiergate/config"
	"example.com/tiergate/gateway"
)

// A gateway can be served by any program. The server must set no write timeout.
func Example() {
	cfg, err := config.Load(config.Source{File: "tiergate.yaml"})
	if err != nil {
		log.Fatal(err)
	}
	g, err := gateway.Open(context.Background(), cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	server := &http.Server{Addr: cfg.Listen, Handler: g, ReadHeaderTimeout: 30 * time.Second}
	log.Print(server.ListenAndServe())
}
