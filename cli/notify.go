package cli

import (
	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/starter"
)

type notifyFlags struct{}

func (f *notifyFlags) addTo(command *cobra.Command) {}

func (f *notifyFlags) apply(test *starter.Test) error { return nil }
