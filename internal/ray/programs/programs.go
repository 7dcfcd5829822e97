// Package programs holds the Python programs that longhaul runs on Ray and in Locust.
package programs

import "embed"

// FS has each program under its file's name.
//
//go:embed *.py
var FS embed.FS
