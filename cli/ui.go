package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

func (a *app) uiCommand() *cobra.Command {
	return withFlags(&cobra.Command{
		Use:   "ui [ID]",
		Short: "Print the address of the Temporal UI, and keep it running",
		Long: `Print the address of the Temporal UI, or of one run's page in it. The command keeps the
embedded server running until you press Ctrl-C. If you use your own server, set
LONGHAUL_UI_URL to the address of its UI.`,
		Example:           "  longhaul ui\n  longhaul ui nightly-412",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE:              a.withBackend(a.ui),
	}, a.jsonFlag)
}

func (a *app) ui(ctx context.Context, b *backend, args []string) (err error) {
	var id string
	if len(args) == 1 {
		id = args[0]
		_, err = b.mustFind(ctx, id)
	}
	if err == nil && b.embedded != nil {
		err = b.connect(ctx)
	}
	if err != nil {
		return err
	}
	link := b.uiLink(id)
	if link == "" {
		return usagef("longhaul does not know the UI of the Temporal server at %s: set LONGHAUL_UI_URL to its address", b.options.HostPort)
	}
	err = a.print(map[string]string{"url": link}, func() string { return link + "\n" })
	if err != nil || b.embedded == nil {
		return err
	}
	a.say("The UI stays up until Ctrl-C, and while any run is open.")
	for poll.Sleep(ctx, 2*refreshEvery) {
		_, _ = b.heldRuns(ctx, 50) // A run that is reset there needs a worker. The next look tries again.
	}
	return nil
}
