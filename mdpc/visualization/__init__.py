"""`mdpc.show`: pictures, the HTML report and notebook displays."""
