package main

import "testing"

// Running the mutants takes minutes, but a change to a rule should not silently retire one.
func TestEveryMutantStillFindsItsRule(t *testing.T) {
	for _, m := range mutants {
		if _, err := m.applyIn("../../.."); err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
	}
}
