package cli

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/spec"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

func (a *app) testsCommand() *cobra.Command {
	return withFlags(&cobra.Command{
		Use:       "tests [NAME]",
		Short:     "List the built-in tests and suites, or print the file of one",
		Example:   "  longhaul tests\n  longhaul tests serve-soak > my-soak.yaml",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: append(catalog.Names(), catalog.SuiteNames()...),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return a.listTests()
			}
			source, err := catalog.Source(args[0])
			if err != nil {
				return err
			}
			return a.print(map[string]string{"name": args[0], "source": source}, func() string { return source })
		},
	}, a.jsonFlag)
}

func (a *app) listTests() error {
	kinds, err := workflows.Kinds()
	if err != nil {
		return err
	}
	var tests []map[string]any
	rows := [][]string{{"NAME", "TEAM", "DESCRIPTION"}}
	for _, name := range catalog.Names() {
		plan, err := catalog.Resolve(protocol.Request{Test: name}, kinds)
		if err != nil {
			return err
		}
		tests = append(tests, map[string]any{"name": name, "team": plan.Team, "description": plan.Description, "params": plan.Params})
		rows = append(rows, []string{name, plan.Team, plan.Description})
	}
	suiteRows := [][]string{{"SUITE", "DESCRIPTION"}}
	for _, name := range catalog.SuiteNames() {
		suite, err := catalog.ResolveSuite(protocol.Request{Test: name}, kinds)
		if err != nil {
			return err
		}
		plan := suite.Plan
		tests = append(tests, map[string]any{"name": name, "kind": plan.Kind, "team": plan.Team, "description": plan.Description, "params": plan.Params})
		suiteRows = append(suiteRows, []string{name, plan.Description})
	}
	return a.print(tests, func() string { return table(rows) + "\n" + table(suiteRows) })
}

// completeTests offers the built-in tests, and leaves it to the shell to offer files.
func completeTests(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	names := append(catalog.Names(), catalog.SuiteNames()...)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) }), cobra.ShellCompDirectiveDefault
}

func (a *app) validateCommand() *cobra.Command {
	var flags testFlags
	command := &cobra.Command{
		Use:   "validate TEST|SUITE|FILE",
		Short: "Check a test or a suite, and print its plan",
		Long: `Check a test without running it. If it is valid, print its plan: the test with all params
and defaults filled in, followed by the manifests of a kuberay cluster. If not, print each
error with its file and line.

For a suite, check every test and list the runs that it would start. For Ray's release
tests, --only also prints the test file that each amounts to.`,
		Example: "  longhaul validate my-test.yaml\n  longhaul validate serve-soak --size smoke --set tool=hey",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			test, err := flags.test(args[0], "")
			if err != nil {
				return err
			}
			prepared, err := starter.Prepare(test, a.kinds...)
			if err != nil {
				return err
			}
			a.sayLeftOut(prepared)
			plan, err := prepared.Plan()
			if err != nil {
				return err
			}
			return a.printPlan(plan)
		},
	}
	flags.addTo(command)
	return withFlags(command, a.jsonFlag)
}

// printPlan passes the plan through a YAML tree, which keeps the order of its
// fields and undoes the escapes of < and >.
func (a *app) printPlan(encoded json.RawMessage) error {
	var plan protocol.Plan
	var tree yaml.Node
	if err := json.Unmarshal(encoded, &plan); err != nil {
		return err
	}
	if plan.Kind == result.KindSuite {
		return a.printSuitePlan(encoded)
	}
	if err := yaml.Unmarshal(encoded, &tree); err != nil {
		return err
	}
	var unstyle func(*yaml.Node)
	unstyle = func(n *yaml.Node) {
		n.Style = 0
		for _, child := range n.Content {
			unstyle(child)
		}
	}
	unstyle(&tree)
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(&tree); err != nil {
		return err
	}
	printed := struct {
		protocol.Plan
		Manifests []map[string]any `json:"manifests,omitempty"`
	}{plan, manifestsOf(plan)}
	for _, object := range printed.Manifests {
		if err := encoder.Encode(object); err != nil {
			return err
		}
	}
	return a.print(printed, text.String)
}

// manifestsOf gives the objects of a kuberay cluster, under a name that stands for a run's.
func manifestsOf(plan protocol.Plan) (objects []map[string]any) {
	cluster := plan.KubeRay()
	if cluster == nil {
		return nil
	}
	to := manifest.Destination(plan, manifest.Name(plan.Test, ""))
	made := manifest.RunOf(step.Env{RunID: plan.Test, Kubernetes: &to}, manifest.Digest(""), cluster).Cluster(*cluster)
	for _, object := range append(made.Support, made.Ray) {
		objects = append(objects, object.Object)
	}
	return objects
}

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
