package main

// A mutant replaces one piece of source text.
type mutant struct{ name, file, rule, broken string }

const planner = "internal/keeper/plan/"

var mutants = []mutant{
	{
		"promote before the fence", "fsm/rules_election.go",
		"e.Round == nil || e.Fence == unfenced {", "e.Round == nil {",
	},
	{
		"hear one member too few", "fsm/quorum.go",
		"needed := len(q.Members) - q.K + 1", "needed := len(q.Members) - q.K",
	},
	{
		"count a stale position", "fsm/rules_candidate.go",
		"if end := v.report(n).EndOfWAL;", "if end := v.heard.Keepers[n.Key].Copy.node(n.Name).Position;",
	},
	{
		"count a position from before the standby had left", planner + "follow.go",
		"\tcase !end.Known():\n", "\tcase !end.Known() && upstream.Chosen == 0:\n\t\tp.following.end = p.facts.Position\n\t\treturn p.arrive(now)\n\tcase !end.Known():\n",
	},
	{
		"keep a measured position after following again", planner + "next.go",
		"step.Kind == Configure && step.Config.Attached():", "false:",
	},
	{
		"forget the floor", "fsm/quorum.go",
		"return later(q.Floor, ends[needed-1]), true", "return ends[needed-1], true",
	},
	{
		"let a longer WAL beat a later timeline", "fsm/position.go",
		"cmp.Compare(p.Timeline, other.Timeline), cmp.Compare(p.LSN, other.LSN)", "cmp.Compare(p.LSN, other.LSN), cmp.Compare(p.Timeline, other.Timeline)",
	},
	{
		"promote a preferred standby that is behind", "fsm/rules_candidate.go",
		"if candidate.End == source.End {", "if true {",
	},
	{
		"weaken the quorum before logging it", "fsm/events_reign.go",
		"f.Reign.Quorum.Sync = f.Reign.Quorum.loosened(e.Sync)", "",
	},
	{
		"log a stronger quorum before it is enforced", "fsm/events_reign.go",
		"f.Reign.Quorum.Sync = f.Reign.Quorum.loosened(e.Sync)", "f.Reign.Quorum.Sync = e.Sync",
	},
	{
		"let a standby carry no synchronous setting", "fsm/quorum.go",
		"return Sync{K: 1}", "return Sync{}",
	},
	{
		"hand out a timeline twice", "fsm/rules_election.go",
		"Timeline: d.nextTimeline(),", "Timeline: end.Timeline + 1,",
	},
	{
		"wait out half of the lease", "fsm/rules_election.go",
		">= e.Lease.Timeout+leaseMargin", ">= e.Lease.Timeout/2",
	},
	{
		"rely on a lease that the primary has not heard of", "fsm/rules_loss.go",
		"r.Done < v.LeaseChanged || ", "",
	},
	{
		"never let a lease run out", planner + "lease.go",
		"return heard < a.Lease.Need", "return heard < 0",
	},
	{
		"stop whenever the monitor is lost", planner + "lease.go",
		"return heard < a.Lease.Need", "return heard >= 0",
	},
	{
		"fail over without witnesses", "fsm/rules_loss.go",
		"v.silent(primary) && v.outOfReach(witnesses)", "v.silent(primary)",
	},
	{
		"obey an older assignment", planner + "planner.go",
		"a.Revision <= old.Revision || a.Epoch < old.Epoch ||", "a.Revision == old.Revision ||",
	},
	{
		"promote a restarted primary on its old assignment", planner + "lead.go",
		"return !p.reign.mayPromote", "return false",
	},
	{
		"follow without comparing histories", planner + "follow.go",
		"case verdict == Contained:", "case verdict != \"\":",
	},
	{
		"trust data that a rewind left half done", planner + "rebuild.go",
		"\tif untouched {", "\tif true {",
	},
	{
		"decide from a restored log at once", "fsm/recovery.go",
		"if len(d.unheard()) == 0 {", "if true {",
	},
}
