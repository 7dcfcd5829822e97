package cli

import (
	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

func (a *app) uiCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "ui [ID]",
		Short: "Print the address of the Temporal UI, and keep it running",
		Long: `Print the address of the Temporal UI, or of one run's page in it. The command keeps the
embedded server running until you press Ctrl-C. If you use your own server, set
LONGHAUL_UI_URL to the address of its UI.`,
		Example:           "  longhaul ui\n  longhaul ui nightly-412",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, id := cmd.Context(), ""
			b, err := a.open()
			if err != nil {
				return err
			}
			defer b.close()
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
				return verdict.Newf(result.ExitUsage, "set LONGHAUL_UI_URL to the address of the UI of the server at %s", b.options.HostPort)
			}
			if err := a.print(map[string]string{"url": link}, func() string { return link + "\n" }); err != nil || b.embedded == nil {
				return err
			}
			a.say("The UI stays up until Ctrl-C, and while any run is open.")
			for poll.Sleep(ctx, 2*refreshEvery) {
				_, _ = b.heldRuns(ctx, 50) // A run that is reset there needs a worker. The next look tries again.
			}
			return nil
		},
	}
	a.jsonFlag(command)
	return command
}
