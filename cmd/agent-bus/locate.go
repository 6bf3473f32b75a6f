package main

import (
	"cmp"
	"os"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
)

// This file finds the bus, the agent and the files' root. A flag comes first, then a variable, and then the repository.

// locate fills in what the flags left out, and refuses to go on without what a verb needs.
func (a *app) locate(need needs) error {
	if a.text && a.JSON {
		return cli.Usage("--text does not go with --json")
	}
	a.readVariables()
	if need&findsItsOwnBus != 0 {
		return nil
	}
	if err := a.useRepositoryAt("."); err != nil {
		return err
	}
	if a.db == "" {
		return cli.Usage("give the bus with --db, or set AGENT_BUS_DB, or run agent-bus init in a git repository")
	}
	if a.agent == "" && need&actsForAgent != 0 {
		return cli.Usage("give the agent with --as, or set AGENT_BUS_AS")
	}
	if need&actsForAgent != 0 {
		a.takeWorktreesName()
	}
	return nil
}

func (a *app) readVariables() {
	a.db = cmp.Or(a.db, os.Getenv("AGENT_BUS_DB"))
	a.inheritsName = a.agent == ""
	a.agent = cmp.Or(a.agent, os.Getenv("AGENT_BUS_AS"))
	a.root = cmp.Or(a.root, os.Getenv("AGENT_BUS_ROOT"))
	a.Database = a.db
}

// useRepositoryAt takes the nearest repository around a path that has a bus, if any does.
func (a *app) useRepositoryAt(path string) error {
	if a.db != "" && a.root != "" {
		return nil
	}
	for repository, found := findRepository(path); found; repository, found = repository.outer() {
		target, err := repository.target()
		if err != nil {
			return err
		}
		if target != "" {
			a.repository = &repository
			a.initialised = a.db == ""
			a.db = cmp.Or(a.db, target)
			a.Database = a.db
			break
		}
	}
	return nil
}

// resource returns the resource that an operand names.
func (a *app) resource(path string) (string, error) {
	switch {
	case a.root != "":
		return bus.FileResource(a.root, path)
	case a.repository != nil:
		return a.repository.resource(path)
	}
	return path, nil
}

func (a *app) resources(paths []string) ([]string, error) {
	var resources []string
	for _, path := range paths {
		resource, err := a.resource(path)
		if err != nil {
			return nil, err
		}
		resources = append(resources, resource)
	}
	return resources, nil
}
