package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/analysis/webhook"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

// notifyFlags name the webhook that gets a run's verdict.
type notifyFlags struct{ protocol.Webhook }

func (f *notifyFlags) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.Env, "webhook-env", "", "post the verdict to a webhook, whose URL is in this environment `variable` of the worker")
	command.Flags().StringVar(&f.Format, "webhook-format", "", "the webhook's `format`: slack or json (default: slack for Slack's own URLs)")
	completeFlag(command, "webhook-format", "slack", "json")
}

func (f *notifyFlags) apply(test *starter.Test) error {
	if f.Webhook == (protocol.Webhook{}) {
		return nil
	}
	if err := webhook.Check(f.Webhook); err != nil {
		return verdict.New(result.ExitUsage, err.Error())
	}
	test.Webhook, test.WebhookFormat = f.Env, f.Format
	return nil
}

func completeFlag(command *cobra.Command, name string, choices ...string) {
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
}

// warnOfWebhook says so if a run that has just ended could not deliver its verdict.
func (a *app) warnOfWebhook(ctx context.Context, b *backend, id string) {
	description, err := b.Client.DescribeWorkflow(ctx, id, "")
	if err != nil {
		return // The verdict is known, and matters more.
	}
	var outcome string
	if description.GetMemoValue(protocol.MemoWebhook, &outcome) == nil && outcome != protocol.Delivered {
		a.say("Webhook: %s", outcome)
	}
}
