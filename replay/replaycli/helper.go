package replaycli

import (
	_ "embed" // for the helpers
	"io"

	"github.com/refold/refold/internal/cli"
)

var (
	//go:embed helpers/refold.mjs
	nodeHelper string
	//go:embed helpers/refold.py
	pythonHelper string
)

// printHelper prints the code that speaks a worker's protocol. others is how many more arguments were given.
func printHelper(language string, others int) error {
	helper := map[string]string{"node": nodeHelper, "python": pythonHelper}[language]
	if helper == "" || others > 0 {
		return cli.Usage("--helper takes node or python, and goes with no database and no other flag")
	}
	_, err := io.WriteString(cli.Stdout, helper)
	return err
}
