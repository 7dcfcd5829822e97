// Package secret knows the secrets that this process has come across, and masks them
// in the text that leaves it.
package secret

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Masked stands where a secret was.
const Masked = "***"

const (
	// shortestPart is the least length of a line or a word of a secret that is masked by
	// itself, and of a credential that no test names: a stand-in such as "test" is none.
	shortestPart = 8
	// shortestAnywhere is the length from which a secret is masked within a word too.
	shortestAnywhere = 6
	// shortestPiece is the least of a secret that is masked beside a cut.
	shortestPiece = 3
)

type entry struct {
	value string
	// guarded says that tests may not have it. Its pieces are then not masked, or a test
	// could find it letter by letter, from which of its guesses come back masked.
	guarded bool
	// file is where it was read, if it is to be forgotten with that.
	file string
}

var known struct {
	sync.RWMutex
	// entries only grows or is replaced, so a reader may keep it.
	entries []entry
}

// Add makes known a value that a test has been given.
func Add(value string) { add(entry{value: value}) }

// AddGuarded makes known a value that tests may not have.
func AddGuarded(value string) {
	if len(value) >= shortestPart {
		add(entry{value: value, guarded: true})
	}
}

// AddFile makes known the token in a file, if there is one. Those whose files are gone are
// forgotten, so that a worker does not collect the tokens of all its runs.
func AddFile(path string) {
	content, err := os.ReadFile(path)
	if err != nil || !add(entry{value: string(content), file: path}) {
		return
	}
	known.Lock()
	defer known.Unlock()
	known.entries = slices.DeleteFunc(slices.Clone(known.entries), func(e entry) bool {
		_, err := os.Stat(e.file)
		return e.file != "" && err != nil
	})
}

// AddCredentials makes known what the environment has for Ray, the store and Temporal.
func AddCredentials() {
	for _, name := range []string{"RAY_AUTH_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN", "TEMPORAL_API_KEY", "TEMPORAL_CODEC_AUTH"} {
		AddGuarded(os.Getenv(name))
	}
	var headers map[string]string
	_ = json.Unmarshal([]byte(os.Getenv("RAY_JOB_HEADERS")), &headers) // Others are not sent.
	for _, value := range headers {
		AddGuarded(value)
	}
	home, _ := os.UserHomeDir()
	for _, path := range []string{os.Getenv("RAY_AUTH_TOKEN_PATH"), filepath.Join(home, ".ray", "auth_token")} {
		token, _ := os.ReadFile(path) // Most machines have none.
		AddGuarded(string(token))
	}
}

// add says whether the secret is new.
func add(e entry) (added bool) {
	known.Lock()
	defer known.Unlock()
	for _, e.value = range partsOf(strings.TrimSpace(e.value)) {
		if e.value != "" && !slices.Contains(known.entries, e) {
			known.entries, added = append(known.entries, e), true
		}
	}
	return added
}

// partsOf gives a value and what of it is often printed alone: each of its lines, and the
// token in "Bearer TOKEN".
func partsOf(value string) []string {
	parts := []string{value}
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= shortestPart {
			parts = append(parts, line)
		}
	}
	if words := strings.Fields(value); len(words) == 2 && len(words[1]) >= shortestPart {
		parts = append(parts, words[1])
	}
	return parts
}

func entries() []entry {
	known.RLock()
	defer known.RUnlock()
	return known.entries
}
