package starter_test

import (
	"context"
	"fmt"
	"log"

	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

func Example() {
	c, err := client.Dial(client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	test, err := starter.Prepare(starter.Test{Name: "serve-soak", Size: "smoke"})
	if err != nil {
		log.Fatal(err)
	}
	ctx, runs := context.Background(), starter.Starter{Client: c}
	if err := runs.Start(ctx, "nightly-412", test); err != nil {
		log.Fatal(err)
	}
	status, err := runs.Wait(ctx, "nightly-412")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.Record.Status, status.Record.Reason)
}

func ExamplePrepared_Matches() {
	test, err := starter.Prepare(starter.Test{Name: "serve-soak", Params: map[string]string{"replicas": "10"}})
	if err != nil {
		log.Fatal(err)
	}
	earlier := result.Record{ID: "nightly-412", Test: "serve-soak", Params: map[string]any{"replicas": 10.0}}
	fmt.Println(test.Matches(earlier) == nil)
	earlier.Params["replicas"] = 30.0
	fmt.Println(test.Matches(earlier) == nil)
	// Output:
	// true
	// false
}
