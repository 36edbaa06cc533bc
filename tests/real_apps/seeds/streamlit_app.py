"""A filter over a table, and a form that appends to orders.txt."""

from pathlib import Path

import streamlit as st

UNITS = {"North": [310, 295, 342], "South": [128, 177, 164], "East": [96, 81, 120]}
ORDERS = Path("orders.txt")

st.title("Sales")
units = UNITS[st.selectbox("Region", list(UNITS))]
st.metric("Total", sum(units))
st.dataframe({"month": [1, 2, 3], "units": units})

with st.form("order"):
    item = st.text_input("Item")
    if st.form_submit_button("Place order"):
        with ORDERS.open("a") as orders:
            print(item, file=orders)
        st.success(f"Ordered {item}")

if st.button("Delete all orders"):
    ORDERS.write_text("")
    st.warning("Deleted")
