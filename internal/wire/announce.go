package wire

// Webhook says where a verdict is sent.
type Webhook struct{}

// NewWebhook names the worker's variable that has the URL.
func NewWebhook(variable, format string) *Webhook { return &Webhook{} }
