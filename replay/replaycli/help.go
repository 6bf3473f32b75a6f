package replaycli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// task is a heading in a command's help, and the names of the flags under it.
type task struct{ heading, flags string }

var compareTasks = []task{
	{"Audit another program's tables", "against schema worker helper log tables max-lag"},
	{"Look closer", "only max-diffs explain key until until-time"},
	{"Write a repair", "patch accept-triggers"},
	{"Run from a job", "quiet junit html metrics progress"},
}

var rebuildTasks = []task{
	{"Rebuild or upgrade", "only if-stale online side-by-side status drop"},
	{"Use another program's log", "init source schema log follow"},
	{"Get past a bad record", "dry-run skip unskip pass-over retry records"},
	{"Back up or restore", "into until until-time restore force"},
	{"Run from a job", "quiet metrics progress"},
}

const schemaFileHelp = `
A schema file, for --schema (rebuild-projections DB --init prints a first one):
  log(name = "shop", source = "events", position = "id", kind = "type", data = "payload", ignore = "*")
  orders = table("orders", key = {"id": "text"}, columns = {"total": "int"})
  def placed(e):
      orders.put(id = e.data["order"], total = e.data["total"])
  projection("orders", tables = [orders], on = {"OrderPlaced": placed})
Give a table external = True to audit one that your program keeps.
`

// setHelp lists the flags by task. A command lacks those that its options give no use for.
func (c *command) setHelp(root *cobra.Command, tasks []task) {
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		cmd.Printf("Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
		var listed []string
		for _, t := range tasks {
			names := strings.Fields(t.flags)
			printFlags(cmd, t.heading, names)
			listed = append(listed, names...)
		}
		var rest []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !slices.Contains(listed, f.Name) {
				rest = append(rest, f.Name)
			}
		})
		printFlags(cmd, "Always", rest)
		if c.options.SchemaFiles != nil {
			cmd.Print(schemaFileHelp)
		}
		return nil
	})
}

func printFlags(cmd *cobra.Command, heading string, names []string) {
	group := pflag.NewFlagSet(heading, pflag.ContinueOnError)
	group.SortFlags = false
	for _, name := range names {
		if f := cmd.Flags().Lookup(name); f != nil {
			group.AddFlag(f)
		}
	}
	if group.HasFlags() {
		cmd.Printf("\n%s:\n%s", heading, strings.ReplaceAll(group.FlagUsages(), " (default [])", ""))
	}
}
