package cli

import "github.com/spf13/cobra"

func (a *app) loadCommand() *cobra.Command { return &cobra.Command{Use: "load", Hidden: true} }
