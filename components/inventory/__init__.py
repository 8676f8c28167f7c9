"""`slipway import`: from an inventory of openshift-ansible or Kubespray to a stack file."""
