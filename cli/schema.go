package cli

import (
	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/spec"
	"github.com/longhaul-tests/longhaul/workflows"
)

func (a *app) schemaCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of test files, for completion in an editor",
		Long: "Print the JSON Schema of test files, with every kind of step that this binary knows.\n" +
			"To have your editor use it, start a test file with this line:\n\n  # yaml-language-server: $schema=longhaul.schema.json",
		Example: "  longhaul schema > longhaul.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			kinds, err := workflows.Kinds(a.kinds...)
			if err != nil {
				return err
			}
			schema, err := spec.Schema(kinds)
			if err == nil {
				_, err = a.stdout.Write(schema)
			}
			return err
		},
	}
	a.jsonFlag(command) // Every command that prints data takes it.
	return command
}
