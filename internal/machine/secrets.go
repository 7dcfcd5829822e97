package machine

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"go.temporal.io/sdk/temporal"

	"github.com/longhaul-tests/longhaul/internal/analysis/webhook"
	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/step"
)

// runSecrets are values and not names, because the last logs may be saved by a sweep that
// has another environment. They need not be UTF-8.
type runSecrets struct {
	Given   [][]byte `json:"given,omitempty"`
	Guarded [][]byte `json:"guarded,omitempty"`
	// Withheld is the policy's, for the process that ends a kept run, which has none.
	Withheld []string `json:"withheld,omitempty"`
}

func (w Workspace) secretsFile() string { return w.Path("secrets.json") }

// secretsIn reads the variables that the parts of an input name.
func secretsIn(kinds *step.Registry, input ...any) (found runSecrets) {
	for _, value := range input {
		inspect(value, kinds, func(_ string, part any) {
			switch v := part.(type) {
			case variable:
				if value := os.Getenv(string(v)); value != "" {
					found.Given = append(found.Given, []byte(value))
				}
			case protocol.Webhook:
				for _, value := range webhook.Secrets(v) {
					found.Guarded = append(found.Guarded, []byte(value))
				}
			}
		})
	}
	return found
}

func (s runSecrets) learn() {
	for _, value := range s.Given {
		secret.Add(string(value))
	}
	for _, value := range s.Guarded {
		secret.AddGuarded(string(value))
	}
}

// NoteSecrets keeps those that a plan or a request names in the workspace, so that every
// process which opens the run masks them, whichever step it works on.
func (h Host) NoteSecrets(w Workspace, kinds *step.Registry, input ...any) error {
	found := secretsIn(kinds, input...)
	if found.Withheld = h.Policy.withheld(); len(found.Given)+len(found.Guarded)+len(found.Withheld) == 0 {
		return nil
	}
	return w.addSecrets(found)
}

// NoteSecretTexts does the same for values that no variable holds.
func (w Workspace) NoteSecretTexts(texts []string) error {
	var found runSecrets
	for _, text := range texts {
		found.Given = append(found.Given, []byte(text))
	}
	return w.addSecrets(found)
}

func (w Workspace) addSecrets(found runSecrets) error {
	earlier, err := w.learnSecrets() // A kept cluster's logs still have those of the attempt before.
	if err != nil {
		return err
	}
	found.Given, found.Guarded = slices.Concat(earlier.Given, found.Given), slices.Concat(earlier.Guarded, found.Guarded)
	return disk.WriteJSON(w.secretsFile(), found)
}

func (w Workspace) learnSecrets() (noted runSecrets, err error) {
	secret.AddFile(w.LocalToken())
	secret.AddFile(filepath.Join(w.Kubernetes(), "token"))
	_, err = disk.ReadJSON(w.secretsFile(), &noted)
	noted.learn()
	return noted, err
}

// learnSecrets makes known those of an activity's input, and of the run that it is for.
func learnSecrets(input any) {
	secretsIn(nil, input).learn()
	inspect(input, nil, func(_ string, part any) {
		if env, ok := part.(step.Env); ok && env.Workspace != "" {
			_, _ = Workspace(env.Workspace).learnSecrets() // Host.Open reports it.
		}
	})
}

// maskError masks the reason of an error that has an exit code, and its detail.
func maskError(err error) error {
	app, ok := errors.AsType[*temporal.ApplicationError](err)
	if !ok || !verdict.Has(err) {
		return err
	}
	_, reason := verdict.Of(err)
	var detail any
	if app.Details(new(int), &detail) != nil {
		return verdict.Reword(err, secret.Mask(reason))
	}
	return verdict.Reword(err, secret.Mask(reason), secret.MaskValue(detail))
}
