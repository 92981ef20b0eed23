NAME = "shared-layout"
