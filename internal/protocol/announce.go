package protocol

import (
	"strings"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

var (
	// SaveReports is an activity of the run's machine.
	SaveReports = Activity[step.Env, None]{"longhaul.report.Save"}
	// Notify is for any worker, so that the loss of a machine can be told.
	Notify = Activity[NotifyInput, None]{"longhaul.report.Notify"}
)

// MemoWebhook holds, in a run that has a webhook, Delivered or why that did not get the verdict.
const (
	MemoWebhook = "webhook"
	Delivered   = "delivered"
)

// Webhook says where a verdict is sent.
type Webhook struct {
	// Env names the worker's variable that has the URL, which is a secret.
	Env string `json:"env"`
	// Format is "slack" or "json". Without one, the URL's host decides.
	Format string `json:"format,omitempty"`
}

// NewWebhook names the worker's variable that has the URL. A URL given in its place is
// dropped, so that it enters no history.
func NewWebhook(variable, format string) *Webhook {
	if strings.Contains(variable, "/") {
		variable = ""
	}
	return &Webhook{Env: variable, Format: format}
}

// NotifyInput is a verdict to send. Its Record has no steps and no faults.
type NotifyInput struct {
	Webhook Webhook       `json:"webhook"`
	Record  result.Record `json:"record"`
	Links   Links         `json:"links"`
}

// Links tell a person where to read more of a run.
type Links struct {
	Report string `json:"report,omitempty"`
	Result string `json:"result,omitempty"`
	Logs   string `json:"logs,omitempty"`
	UI     string `json:"ui,omitempty"`
}
