package machine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/step"
)

func TestOnlyAWorkspaceThatItsRunNeverUsedIsWithdrawn(t *testing.T) {
	left := func(then func(Workspace) error) func(func(), Workspace) error {
		return func(leave func(), w Workspace) error { leave(); return then(w) }
	}
	nothing := func(Workspace) error { return nil }
	for name, c := range map[string]struct {
		happen               func(leave func(), w Workspace) error
		open, stays, pending bool
	}{
		"its run has ended":     {happen: left(nothing)},
		"its run is open":       {happen: left(nothing), open: true, stays: true, pending: true},
		"its call is not over":  {happen: func(_ func(), w Workspace) error { return os.RemoveAll(string(w)) }, pending: true},
		"its run has held it":   {happen: left(func(w Workspace) error { w.Processes().Renew(); return nil }), stays: true},
		"it has objects":        {happen: left(func(w Workspace) error { return disk.Mkdir(w.Kubernetes()) }), stays: true},
		"it was half made":      {happen: left(func(w Workspace) error { return os.Remove(string(w.Processes())) })},
		"its removal had begun": {happen: left(func(w Workspace) error { return w.Processes().Close(t.Context()) })},
		"it was half removed":   {happen: left(func(w Workspace) error { return os.Rename(string(w), string(w)+".removing") }), open: true},
	} {
		t.Run(name, func(t *testing.T) {
			h := Host{Home: home.Home{Dir: t.TempDir()}}
			root, err := h.Home.Workspaces()
			require.NoError(t, err)
			w := NewWorkspace(root, "soak", 1)
			leave, err := h.Offer(step.Env{RunID: "soak", Execution: "first", Workspace: string(w)})
			require.NoError(t, err)
			defer leave()
			require.NoError(t, c.happen(leave, w))

			h.WithdrawOffers(t.Context(), func(runID, execution string) bool { return runID == "soak" && execution == "first" && !c.open })
			workspaces, _ := os.ReadDir(root)
			notes, _ := os.ReadDir(filepath.Join(h.Home.Dir, offersDir))
			assert.Equal(t, c.stays, len(workspaces) > 0, "the workspace stays")
			assert.Equal(t, c.pending, len(notes) > 0, "the note stays")
		})
	}
}
