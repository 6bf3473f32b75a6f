// Command bench measures refold against baselines, in alternation, and checks that
// all of them produce identical tables. Run it through scripts/bench.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/spf13/pflag"

	"github.com/refold/refold/internal/dev/workload"
)

var (
	ctx = context.Background()

	allParts = []string{
		"rebuild", "baselines", "commands", "online", "upgrade", "append", "load", "postgres",
		"carts", "documents", "memory", "growth", "team",
	}

	sizes   = pflag.IntSlice("sizes", []int{19_457, 100_000, 200_000, 1_000_000}, "records in each generated history")
	history = pflag.String("history", "", "measure this history `FILE` in place of generated ones")
	carts   = pflag.String("carts", "", "an Emmett store `FILE`, gzipped or not, for the carts part")
	runs    = pflag.Int("runs", 3, "runs of each contender")
	parts   = pflag.StringSlice("parts", allParts, "what to measure")
	dir     = pflag.String("dir", "", "the folder that holds the built commands, and takes the databases")
)

func main() {
	log.SetFlags(0)
	if len(os.Args) > 2 && children[os.Args[1]] != nil {
		children[os.Args[1]](os.Args[2:])
		return
	}
	pflag.Parse()
	fmt.Printf("%s %s/%s, %d cores; medians of %d runs\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *runs)
	if *history != "" {
		measureHistory(*history, 0)
		return
	}
	perRecord := map[int]float64{}
	for _, n := range *sizes {
		if wanted("rebuild") {
			file := generate(n)
			perRecord[n] = measureHistory(file, n) / float64(n)
			check(os.Remove(file))
		}
		isLarge := n >= min(200_000, slices.Max(*sizes))
		if wanted("upgrade") && isLarge {
			measureUpgrades(n)
		}
		if wanted("documents") && isLarge {
			measureDocuments(n)
		}
		if wanted("memory") && isLarge {
			measureScatteredState(n)
		}
	}
	if small, large := perRecord[100_000], perRecord[1_000_000]; small > 0 && large > 0 {
		fmt.Printf("\ntime per record, 1,000,000 against 100,000: %.2f×\n", large/small)
	}
	if wanted("upgrade") {
		measurePostgresUpgrade(min(200_000, slices.Max(*sizes)))
		measureEmbedder()
	}
	if wanted("memory") {
		measureWideState(slices.Max(*sizes) * 3 / 5)
	}
	if wanted("append") {
		measureAppends()
	}
	if wanted("load") {
		measureLoad()
	}
	if wanted("postgres") {
		measurePostgres()
	}
	if wanted("carts") {
		measureCarts()
	}
	if wanted("team") {
		measureTeam(slices.Max(*sizes))
	}
	if wanted("growth") {
		measureGrowth()
	}
}

// children are what the benchmark runs as processes of its own.
var children = map[string]func(args []string){
	"peak": peak, "carts-loop": cartsLoop, "upgrade": upgradeAsLaterBuild, "state": rebuildState,
}

func wanted(part string) bool { return slices.Contains(*parts, part) }

func generate(n int) string {
	path := filepath.Join(*dir, fmt.Sprintf("history-%d.jsonl", n))
	file := must(os.Create(path))
	check(workload.Write(file, 1, n))
	check(file.Close())
	return path
}

// fresh returns the path of a database that does not exist.
func fresh(name string) string {
	path := filepath.Join(*dir, name)
	for _, suffix := range []string{"", "-wal", "-shm"} {
		check(os.RemoveAll(path + suffix))
	}
	return path
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
