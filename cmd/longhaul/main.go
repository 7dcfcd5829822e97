// Command longhaul runs release tests that take hours against Ray and Ray Serve.
package main

import "github.com/longhaul-tests/longhaul/cli"

func main() { cli.Main() }
