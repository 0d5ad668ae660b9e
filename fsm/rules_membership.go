package fsm

// chooseFounder lets one node create the cluster. It acknowledges nothing until
// that is logged, so another may take over if it falls silent or keeps failing.
func (d *decider) chooseFounder() {
	if d.founded() {
		return
	}
	founder := d.reigning()
	if founder != nil && !d.silent(founder) && (d.report(founder).Problem == "" || !d.overdue(d.Reign.GrantedAt, roundDeadline)) {
		return
	}
	next := d.find(func(n *Node) bool { return n != founder && n.mayLead() && d.alive(n) })
	if next == nil {
		return
	}
	if founder != nil {
		d.assign(founder.Name, WaitStandby, "it did not create the cluster")
	}
	d.emit(batonGranted{Node: next.Name, Epoch: d.Reign.Epoch + 1, Timeline: 1, Quorum: Quorum{Sync: blocked(), Floor: Position{Timeline: 1}}})
	d.assign(next.Name, Single, "")
}

// admitStandbys sends nodes after the primary, once it has a slot and a pg_hba.conf line for them.
func (d *decider) admitStandbys() {
	primary, serving := d.primaryReport()
	d.eachNode(func(n *Node) {
		switch {
		case n.Assigned == Init && d.Reign.Primary != "":
			d.assign(n.Name, WaitStandby, "")
		case n.Assigned == WaitStandby && serving && primary.Done >= n.AssignedAt,
			n.Assigned == ReportLSN && d.serving() != nil,
			n.Assigned == Demoted && d.serving() != nil && d.reached(n):
			d.assign(n.Name, CatchingUp, "")
		}
	})
}

// releaseLeavers takes a node out of the quorum before it lets go of it.
func (d *decider) releaseLeavers() {
	d.eachNode(func(n *Node) {
		switch {
		case n.Assigned == Dropped:
			if d.reached(n) || d.silent(n) {
				d.emit(nodeRemoved{Name: n.Name})
			}
		case n.Leaving == forGood && d.dispensable(n):
			d.assign(n.Name, Dropped, "")
		case n.Leaving == staying && n.Assigned == Maintenance && d.Election != nil:
			d.assign(n.Name, ReportLSN, "")
		case n.Leaving == staying && (n.Assigned == Maintenance || n.Assigned == PrepareMaintenance):
			d.assign(n.Name, CatchingUp, "")
		case d.serving() == nil:
		case n.Leaving != staying && (n.Assigned == Secondary || n.Assigned == CatchingUp):
			d.assign(n.Name, PrepareMaintenance, "")
		case n.Leaving == forMaintenance && n.Assigned == PrepareMaintenance && !d.counted(n):
			d.assign(n.Name, Maintenance, "")
		}
	})
}

// dispensable reports whether no promise and no election rests on the node.
func (d *decider) dispensable(n *Node) bool {
	if !transitions()[transition{n.Assigned, Dropped}] {
		return false
	}
	if len(d.Nodes) == 1 {
		return true
	}
	inElection := d.Election != nil && d.Election.Round != nil
	return !inElection && n.Name != d.Reign.Primary && !d.counted(n)
}
