// Package seeded makes property tests repeatable. A test imports it for its
// effect; -rapid.seed still chooses another seed.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // It defines the flags.
)

func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}
