"""Machine pools on Azure: their schema, their resources, and the reasons that Azure gives to replace one."""
