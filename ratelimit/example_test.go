package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/tiergate/ratelimit"
)

func Example() {
	limiter := ratelimit.New(ratelimit.Options{})
	defer limiter.Close()
	limiter.Configure(map[string]ratelimit.Limits{"spark": {RPM: 150, TPM: 1000}}, ratelimit.Bounds{Calls: 100})

	call := ratelimit.Request{Model: "spark", User: "dev-01", Tokens: 600, MaxWait: time.Second}
	for range 3 {
		ticket, err := limiter.Acquire(context.Background(), call)
		if refusal, ok := errors.AsType[*ratelimit.Refusal](err); ok {
			fmt.Println("refused:", refusal.Cause)
			continue
		}
		fmt.Println("tokens left:", ticket.Headroom().Remaining.TPM)
		ticket.Settle(300) // what the call turned out to use
	}
	// Output:
	// tokens left: 400
	// tokens left: 100
	// refused: busy
}
